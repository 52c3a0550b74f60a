from graphtraj.cli import main

main()
