from robustsurv.benchmark.execute import main
from robustsurv.benchmark.stages.split import split

if __name__ == "__main__":
    main(split)
