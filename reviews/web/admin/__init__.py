"""Django admin: the site, and a page for each model."""
