from robustsurv.benchmark.execute import main
from robustsurv.benchmark.stages.train import train

if __name__ == "__main__":
    main(train)
