from cutecamp.cli import main

main()
