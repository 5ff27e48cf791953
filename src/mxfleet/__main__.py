from mxfleet.cli import main

main()
