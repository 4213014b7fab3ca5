from brakeline.cli import main

main()
