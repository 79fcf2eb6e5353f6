from ckflow.cli.main import main

main()
