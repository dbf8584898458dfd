from seedrace.cli import main

main()
