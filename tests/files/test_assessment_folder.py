from robustsurv.assessment.assess import assessment_parameters, claim_folder


def test_patients_stay_out_of_git_in_a_folder_that_was_in_use(tmp_path):
    ignored = tmp_path / ".gitignore"
    ignored.write_text("/logs/\n*.bak")
    parameters = assessment_parameters({"path": "cohort.csv", "time": "months", "event": "died"}, {})
    for _ in range(2):
        claim_folder(tmp_path, parameters)
    added = ["/data/store/", "/.snakemake/", "/results/store/", "/results/model"]
    assert ignored.read_text().splitlines() == ["/logs/", "*.bak", *added]
