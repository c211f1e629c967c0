"""What each piece of the language adds to the model graph."""
