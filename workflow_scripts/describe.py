from robustsurv.benchmark.execute import main
from robustsurv.benchmark.stages.describe import describe

if __name__ == "__main__":
    main(describe)
