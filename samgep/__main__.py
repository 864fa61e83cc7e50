from samgep.cli import main

main()
