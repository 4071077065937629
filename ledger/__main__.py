from ledger._cli import main

main()
