"""The formats of an application's strings, such as gettext, XLIFF, JSON and YAML."""
