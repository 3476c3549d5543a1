from robustsurv.benchmark.execute import main
from robustsurv.benchmark.stages.recommend import recommend

if __name__ == "__main__":
    main(recommend)
