from robustsurv.benchmark.execute import main
from robustsurv.benchmark.stages.sweep import sweep

if __name__ == "__main__":
    main(sweep)
