import sys

from plangrad.pipelines.cli import main

sys.exit(main())
