"""Django admin writes a time as the portal's own pages do, and names its zone."""

DATETIME_FORMAT = "j M Y, H:i T"
