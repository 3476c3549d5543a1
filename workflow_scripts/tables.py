from robustsurv.benchmark.execute import main
from robustsurv.benchmark.stages.tables import tables

if __name__ == "__main__":
    main(tables)
