from robustsurv.benchmark.execute import main
from robustsurv.benchmark.stages.study import study

if __name__ == "__main__":
    main(study)
