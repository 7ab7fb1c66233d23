"""The formats of an application's strings: gettext, XLIFF, JSON and Android."""
