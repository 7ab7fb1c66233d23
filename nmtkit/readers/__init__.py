"""Readers for users' files: text, tables, translation memories, trees and word vectors."""
