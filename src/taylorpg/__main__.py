from taylorpg.cli.main import main

main(prog_name="taylorpg")
