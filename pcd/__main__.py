from pcd.cli.main import main

raise SystemExit(main())
