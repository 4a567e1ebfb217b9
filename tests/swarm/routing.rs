//! Routing policies in real processes, and the `swing sim` command.

use crate::support::{numbers, swing, wait_until};

const POLICIES: [&str; 10] =
    ["lrs-plus", "lrs", "lr", "prs", "pr", "round-robin", "least-outstanding", "peak-ewma", "pull", "shortest-delay"];

#[test]
fn every_policy_shares_the_work_and_keeps_the_order() {
    for policy in POLICIES {
        let args = ["map", "sign", "--pure", "--slots", "0", "--min-workers", "2", "--policy", policy];
        let mut master = swing(args).start();
        let _workers = ["a", "b"].map(|name| {
            let unit = format!("sign=while read line; do sleep 0.01; echo {name}$line; done");
            master.worker(name).args(["--slots", "1", "--unit", &unit]).start()
        });
        let mut rounds = 0;
        wait_until(&format!("both workers have had a share under {policy}"), || {
            rounds += 1;
            master.feed(numbers(20));
            master.wait_for_lines(20 * rounds);
            master.stdout().contains('a') && master.stdout().contains('b')
        });
        assert_eq!(master.finish().success().text().replace(['a', 'b'], ""), numbers(20).repeat(rounds), "{policy}");
    }
}

#[cfg(feature = "lab")]
mod sim {
    use super::{POLICIES, swing};

    #[test]
    fn a_users_own_scenario_gets_a_verdict() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("mine.toml");
        let shown = swing(["sim", "laptop-pis", "--show"]).run().success().text();
        for (fps, verdict) in [("fps = 20", "they keep up."), ("fps = 60", "they will not keep up.")] {
            std::fs::write(&file, format!("\u{feff}{}", shown.replace("fps = 30", fps).replace('\n', "\r\n"))).unwrap();
            let text = swing(["sim", "--policy", "lrs-plus"]).arg(&file).run().success().text();
            assert!(text.trim_end().ends_with(verdict), "{text}");
        }
        std::fs::write(&file, shown.replace("service_ms = 70", "service_ms = 0")).unwrap();
        swing(["sim"]).arg(&file).run().exits(2).says("service_ms of device \"laptop\"");
        swing(["sim", "nowhere"]).run().exits(2).says("lists the bundled ones");
    }

    #[test]
    fn json_has_a_line_for_each_policy_and_repeats_exactly() {
        let run = || swing(["sim", "leave", "--json", "--seed", "7"]).run().success().json_lines();
        let lines = run();
        assert_eq!(lines, run());
        for (line, policy) in lines.iter().zip(POLICIES.into_iter().chain(["oracle"])) {
            assert_eq!((line["policy"].as_str(), line["emitted"].as_u64()), (Some(policy), Some(24 * 60)));
        }
        assert_eq!(lines.len(), POLICIES.len() + 1);
    }

    #[test]
    fn one_command_draws_the_papers_figures() {
        let folder = tempfile::tempdir().unwrap();
        assert!(swing(["sim", "paper", "--plot"]).arg(folder.path()).run().success().text().contains("round-robin"));
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 9);
    }
}
