from slotstream.cli import main

main()
