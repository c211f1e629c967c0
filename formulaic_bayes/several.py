from formulaic_bayes.validation import listed, one_or_several

__all__ = ["listed", "one_or_several"]
