from localizer.cli.main import main

raise SystemExit(main())
