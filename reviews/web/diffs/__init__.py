"""A stored diff as rows of coloured code, for every page that shows one."""
