import sys

from crackwatch.cli import main

sys.exit(main())
