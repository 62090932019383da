from rowknit.cli.main import main

main()
