from lampyr.cli import main

main(prog_name="lampyr")
