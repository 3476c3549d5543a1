from robustsurv.benchmark.execute import main
from robustsurv.benchmark.stages.download import download

if __name__ == "__main__":
    main(download)
