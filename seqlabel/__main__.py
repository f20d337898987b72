from seqlabel.cli.main import main

main()
