from robustsurv.benchmark.execute import main
from robustsurv.report.build import report

if __name__ == "__main__":
    main(report)
