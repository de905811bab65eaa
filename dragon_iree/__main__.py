from dragon_iree.cli import main

main()
