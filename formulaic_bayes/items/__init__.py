"""Item response models: the items of a `=~` statement, and their parameters."""
