from tunewright.cli import main

main()
