"""Group effects: `(terms | g)`, `gr()` and `mm()`."""
