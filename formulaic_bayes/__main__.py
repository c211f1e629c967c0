import sys

from formulaic_bayes.cli import main

sys.exit(main())
