import sys

from gdbext.shell import main

sys.exit(main())
