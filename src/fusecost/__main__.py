from fusecost.cli.main import main

raise SystemExit(main())
