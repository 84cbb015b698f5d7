"""`python -m widemargin` is the command."""

import sys

from widemargin.cli import main

sys.exit(main())
