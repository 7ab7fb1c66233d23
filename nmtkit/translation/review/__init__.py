"""`translate --report`: every segment, with the ones that most need a person first."""
