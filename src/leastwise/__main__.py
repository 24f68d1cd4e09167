from leastwise.cli import main

raise SystemExit(main())
