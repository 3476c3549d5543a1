import sys

from robustsurv.cli import main

sys.exit(main())
