from sgccca.cli import main

raise SystemExit(main())
