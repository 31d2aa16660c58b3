from invariant.cli import main

main()
