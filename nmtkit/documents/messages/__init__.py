"""What the formats for applications' strings share: placeholders, tags, plurals and ICU messages."""
