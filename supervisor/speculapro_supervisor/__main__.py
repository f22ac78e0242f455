from speculapro_supervisor.main import main

main()
