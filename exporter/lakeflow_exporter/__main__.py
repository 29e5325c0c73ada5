from lakeflow_exporter._cli.main import main

main()
