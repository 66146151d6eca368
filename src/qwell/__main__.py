import sys

from qwell.cli.main import main

sys.exit(main())
