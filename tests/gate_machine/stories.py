"""Short sequences of the machine's rules. In each, a gate could open without cause, or be left to nobody."""

from tests.gate_machine.history import DOCS, LOCK_FILE, OTHER_CODE, SETTINGS, VENDORED
from tests.gate_machine.oracle import BOT

STORIES = {}


def story(gate):
    def register(steps):
        def play(machine):
            machine.begin(gate)
            steps(machine)
            machine.teardown()

        STORIES[steps.__name__] = play

    return register


@story("findings")
def a_critical_finding_is_signed_with_no_verdict(m):
    m.open_pull(kind="danger")
    m.sign()


@story("findings")
def a_bot_opens_it(m):
    m.open_pull(kind="danger", by=BOT)


@story("findings")
def vendored_code_changes(m):
    m.open_pull(VENDORED)


@story("findings")
def the_settings_change_and_the_model_is_silent(m):
    m.open_pull(SETTINGS)


@story("findings")
def a_draft_is_marked_ready_and_merged_at_once(m):
    m.open_pull(draft=True)
    m.toggle(what="draft", then="nothing")
    m.merge()


@story("findings")
def a_stacked_one_is_retargeted_and_merged_at_once(m):
    m.open_pull(kind="danger")
    m.open_pull(OTHER_CODE, stacked=True)
    m.retarget(then="nothing")
    m.merge()


@story("findings")
def drafts_stop_being_skipped_while_one_is_open(m):
    m.open_pull(draft=True, then="unannounced")
    m.configure({"skip_drafts": False})
    m.toggle(what="draft")


@story("findings")
def a_blocked_commit_is_opened_again(m):
    m.open_pull()
    m.request_changes()
    m.open_again()


@story("findings")
def a_blocked_change_is_copied_to_a_new_branch(m):
    m.open_pull()
    m.request_changes()
    m.commit_to_main()
    m.copy(more=DOCS)


@story("findings")
def a_change_is_copied_and_the_original_is_then_blocked(m):
    m.open_pull()
    m.copy(closing=False, more=DOCS)
    m.request_changes(pull=1)


@story("findings")
def a_waiting_finding_is_copied_and_missed_the_second_time(m):
    m.open_pull(kind="danger")
    m.change_model("silent")
    m.copy(closing=False)


@story("findings")
def an_uploaded_finding_is_pushed_away_and_back(m):
    m.open_pull()
    m.upload_finding()
    m.push(place=OTHER_CODE)
    m.force_push_back()


@story("findings")
def an_expired_finding_is_missed_the_second_time(m):
    m.open_pull(kind="danger")
    m.pass_time(73 * 3600)
    m.change_model("silent")
    m.comment()
    m.tweak(how="empty commit")


@story("sign-off")
def an_approval_is_withdrawn_before_it_is_posted(m):
    m.open_pull()
    m.approve(then="nothing")
    m.withdraw()
    m.comment()


@story("sign-off")
def a_lead_pushes_and_approves(m):
    m.open_pull()
    m.push(by="lead", part="pusher")
    m.approve(who="lead")


@story("sign-off")
def main_is_rewound_under_an_approval(m):
    m.commit_to_main(OTHER_CODE)
    m.open_pull()
    m.approve()
    m.rewind_main()


@story("sign-off")
def the_clock_steps_back_before_a_block(m):
    m.open_pull()
    m.approve()
    m.pass_time(-600, then="nothing")
    m.request_changes(who="colead")


@story("findings")
def changes_are_requested_while_posting_is_paused(m):
    m.open_pull()
    m.pause()
    m.request_changes()


@story("findings")
def a_restore_loses_a_block(m):
    m.open_pull()
    m.lose_a_block_to_a_restore()


@story("findings")
def the_author_drops_the_commit_that_was_refused(m):
    m.open_pull()
    m.push(place=OTHER_CODE)
    m.request_changes()
    m.force_push_back()


@story("findings")
def a_reviewed_draft_is_closed_reopened_and_marked_ready(m):
    m.open_pull(kind="risk", draft=True)
    m.ask_for_review()
    m.close()
    m.close_or_reopen()
    m.toggle(what="draft")
    m.approve(answer=None)


@story("sign-off")
def an_approved_branch_is_updated(m):
    m.open_pull()
    m.see_it_through(how="update branch", by="lead")


@story("sign-off")
def a_rule_lets_docs_merge(m):
    m.toggle_rule("docs")
    m.open_pull(DOCS)


@story("findings")
def a_draft_is_asked_about(m):
    m.open_pull(draft=True)
    m.ask_for_review()


@story("sign-off")
def one_space_changes_after_an_approval(m):
    m.open_pull()
    m.approve()
    m.tweak(how="one space")


@story("sign-off")
def a_lead_merges_their_own_commit_into_the_branch_and_approves(m):
    m.open_pull()
    m.open_pull(OTHER_CODE, by="lead", stacked=True)
    m.merge()
    m.approve(who="lead")


@story("findings")
def a_blocked_commit_goes_by_way_of_another_branch(m):
    m.open_pull()
    m.request_changes()
    m.retarget()
    m.merge()
    m.pass_on()


@story("findings")
def an_undecided_finding_goes_by_way_of_another_branch(m):
    m.open_pull(kind="danger")
    m.change_model("silent")
    m.retarget()
    m.merge()
    m.pass_on()


@story("sign-off")
def a_senior_pushes_and_overrides_at_once(m):
    m.open_pull()
    m.push(by="senior", then="jobs")
    m.override(who="senior")


@story("findings")
def a_lead_pushes_and_dismisses_a_finding_at_once(m):
    m.open_pull(kind="danger")
    m.pass_time(73 * 3600)
    m.change_model("silent")
    m.push(place=OTHER_CODE, by="lead", then="jobs")
    m.pick_up(who="lead", what="dismiss_lapsed", back=1)


@story("sign-off")
def an_exempt_change_gets_its_undecided_finding_back(m):
    m.toggle_rule("docs")
    m.configure({"mode": "on-request"})
    m.open_pull(DOCS, "danger")
    m.ask_for_review()
    m.push(place=DOCS)
    m.force_push_back()


@story("sign-off")
def a_lead_is_assigned_a_bots_change_that_they_approved(m):
    m.open_pull(by=BOT)
    m.approve(who="lead")
    m.assign(who="lead", then="unannounced")


@story("sign-off")
def an_exempt_change_fails_ci_after_all(m):
    m.toggle_rule("lock files")
    m.open_pull(LOCK_FILE, by=BOT)
    m.report_ci(state="passed")
    m.report_ci(state="failed")


@story("sign-off")
def a_squashed_base_is_rewound_under_a_carried_approval(m):
    m.open_pull()
    m.open_pull(OTHER_CODE, stacked=True)
    m.approve()
    m.merge(pull=1, squash=True)
    m.rewind_main()


@story("sign-off")
def a_rewind_puts_a_leads_own_commit_into_the_diff(m):
    m.open_pull(by="lead")
    m.merge()
    m.open_pull(OTHER_CODE)
    m.rewind_main()
    m.approve(who="lead")


@story("findings")
def a_lead_pushes_and_withdraws_the_review_to_dismiss_its_finding(m):
    m.open_pull(kind="danger")
    m.change_model("silent")
    m.push(place=OTHER_CODE, by="lead", then="jobs")
    m.withdraw(who="lead", then="nothing")
    m.pick_up(who="lead", what="dismiss_lapsed")
    m.comment()


@story("sign-off")
def an_approver_signs_where_a_senior_is_needed(m):
    m.open_pull(OTHER_CODE)
    m.approve(who="colead")
    m.replay(how="squash")
    m.toggle_rule("senior")
    m.approve(who="colead")
