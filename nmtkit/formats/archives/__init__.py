"""The formats that are zip archives of XML: Word, PowerPoint, Excel and EPUB."""
