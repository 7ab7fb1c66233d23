"""The syntaxes that several formats share: PO, XML, ICU messages and YAML."""
